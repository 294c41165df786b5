SELECT a.name, b.city, c.tier FROM shoppers a
JOIN (SELECT * FROM shoppers WHERE tier > 1) b ON b.name = a.name
LEFT JOIN (SELECT * FROM shoppers WHERE city = 'Rome') c ON c.name = a.name;
