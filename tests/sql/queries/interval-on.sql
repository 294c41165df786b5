-- A pair that fails ON leaves its outer row.
SELECT o.id, o.total, p.paid
FROM orders o LEFT JOIN payments p
  ON o.id = p.id AND p.paid >= o.total AND o.gift
 AND p.settled BETWEEN o.placed - INTERVAL '1' MINUTE AND o.placed + INTERVAL '1' MINUTE;
