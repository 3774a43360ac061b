name: plant
profile: plant

flags:
  send_anonymous_usage_stats: false

seeds:
  plant:
    parts:
      +column_types: {width: double precision, mass: double precision}
