SELECT id FROM {{ ref('parts') }}
WHERE {{ parts_outliers() }}
