-- Null keys match nothing, and stay in an outer join.
SELECT o.id, p.id, shopper, receipt
FROM orders o FULL OUTER JOIN payments p
  ON o.id = p.id AND p.settled > o.placed AND p.settled < o.placed + INTERVAL '10' SECOND;
