-- A version that fails ON gives the outer row.
SELECT id, shopper, rate
FROM orders LEFT JOIN rates FOR SYSTEM_TIME AS OF orders.placed
  ON orders.currency = rates.currency AND rates.rate <> 1;
