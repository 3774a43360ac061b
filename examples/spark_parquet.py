"""Score a partitioned Parquet folder in Spark with the exported SQL, and no Python UDF.

Needs the extra ``spark`` and Java 17. On a cluster, only the session's settings differ.
"""

from pathlib import Path

import duckdb
import numpy as np
from pyspark.sql import SparkSession

import rulebox

rng = np.random.default_rng(0)
normal = {"heat": rng.normal(70, 2, 1000), "pressure": rng.normal(3, 0.1, 1000)}
rules = rulebox.SphereDetector(coverage=0.99, random_state=0).fit(normal).rules_

# Three days of readings, one folder each. The machine runs hot on the last.
day = np.repeat([1, 2, 3], 10_000)
readings = {
    "day": day,
    "heat": rng.normal(np.where(day == 3, 76, 70), 2),
    "pressure": rng.normal(3, 0.1, len(day)),
}
with duckdb.connect() as writer:
    writer.register("readings", readings)
    writer.execute("COPY readings TO 'readings' (FORMAT parquet, PARTITION_BY day, OVERWRITE)")

local = {
    "spark.master": "local[2]",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}
spark = SparkSession.builder.config(map=local).getOrCreate()
spark.read.parquet(Path("readings").resolve().as_uri()).createOrReplaceTempView("readings")

# The condition is on the partition column, so the first day's files are never opened.
query = rulebox.to_sql(
    rules, dialect="spark", form="select", table="readings", where="day >= 2", reasons=True
)
scored = spark.sql(query)
scored.write.partitionBy("day").parquet(Path("scored").resolve().as_uri(), mode="overwrite")

for row in sorted(scored.groupBy("day", "rulebox_label").count().collect()):
    print(f"day {row.day}: {row['count']:,} {row.rulebox_label}")
