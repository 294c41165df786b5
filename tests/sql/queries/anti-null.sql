SELECT name FROM shoppers WHERE name NOT IN (SELECT shopper FROM orders WHERE total > 50 AND total < 1000);
