SELECT id, tag FROM kinds CROSS JOIN UNNEST(tags) AS t (tag) UNION ALL SELECT tier, city FROM shoppers;
