SELECT currency, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY placed) AS n FROM orders) WHERE n = 1;
