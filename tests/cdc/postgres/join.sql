SELECT l.id AS line_id, l.quantity, l.price, l.note,
       o.id AS order_id, o.placed, o.paid, o.slot, o.terms, o.channel AS channel,
       c.name AS customer, c.vip, c.born,
       p.name AS product, p.weight
FROM order_lines l
LEFT JOIN orders o ON o.id = l.order_id
LEFT JOIN customers c ON c.id = o.customer_id
LEFT JOIN products p ON p.id = l.product_id;
