-- Casts round, truncate and wrap as Flink's do.
SELECT k.id, CAST(total AS INT) AS whole, CAST(total AS DECIMAL(3, 1)) AS short, CAST(total AS DOUBLE) AS wide,
  CAST(total AS STRING) AS spelled, CAST(big AS INT) AS wrapped, CAST(wide AS DECIMAL(30, 2)) AS exact,
  CAST(fine AS TIMESTAMP(2)) AS rough, CAST(fine AS DATE) AS dated, CAST(single AS DOUBLE) AS widened,
  single = 0.1 AS is_single, wide = 0.1 AS is_wide, born < DATE '2000-01-01' AS elder
FROM kinds k JOIN orders o ON CAST(k.id AS STRING) = CAST(o.id AS STRING);
