SELECT s.city, COUNT(*) AS orders, COUNT(DISTINCT currency) AS currencies, SUM(total) AS spent, AVG(total) AS mean,
  MIN(total) AS least, MAX(placed) AS latest, ARRAY_SORT(ARRAY_AGG(id)) AS ids
FROM orders o LEFT JOIN shoppers s ON s.name = o.shopper GROUP BY s.city HAVING COUNT(*) > 1;
