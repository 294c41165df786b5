-- A pair that fails WHERE leaves no outer row.
SELECT o.id, o.total, p.paid
FROM orders o LEFT JOIN payments p
  ON o.id = p.id AND p.settled BETWEEN o.placed AND o.placed + INTERVAL '10' SECOND
WHERE p.receipt IS NULL OR p.paid > 100;
