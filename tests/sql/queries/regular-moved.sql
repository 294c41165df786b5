-- A row can change its join key, also to and from null.
SELECT a.name, b.name AS neighbour FROM shoppers a LEFT JOIN shoppers b ON a.city = b.city AND a.name <> b.name;
