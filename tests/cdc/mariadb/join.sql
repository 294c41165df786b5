SELECT o.id AS order_id, o.total, o.rate, o.gift, o.placed, o.shipped, o.paid, o.slot,
       c.name AS customer, c.vip, c.born
FROM orders o
LEFT JOIN customers c ON c.id = o.customer_id;
