-- Conditions are true, false or null.
SELECT receipt, shopper IN ('Ann', 'O''Neil') AS listed, shopper NOT LIKE '_o%' AS unlike, NOT gift AS own,
  gift IS NOT TRUE AS plain, total NOT BETWEEN 10 AND 100.0 AS extreme, gift OR paid < 10 AS either,
  gift AND total > -1E1 AS both_, settled >= TIMESTAMP '2024-05-01 12:00:10' AS later,
  settled < '2024-05-01 12:00:03' AS early, shopper > 'Z' AS foreign_, 'x', IFNULL(total, 0)
FROM orders o JOIN payments p ON o.id = p.id;
