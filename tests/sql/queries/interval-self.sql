-- One table can be both sides.
SELECT a.id AS earlier, b.id AS later
FROM orders a JOIN orders b
  ON a.shopper = b.shopper AND b.placed > a.placed AND b.placed <= a.placed + INTERVAL '1' HOUR;
