SELECT id FROM orders WHERE shopper IN (SELECT name FROM shoppers WHERE city = 'Rome');
