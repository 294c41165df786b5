-- A filter below the join removes outer rows too.
SELECT o.shopper, p.receipt
FROM (SELECT * FROM orders WHERE total > 50) o RIGHT JOIN (SELECT * FROM payments WHERE receipt <> 18) p
  ON o.id = p.id AND o.placed BETWEEN p.settled - INTERVAL '4' SECOND AND p.settled;
