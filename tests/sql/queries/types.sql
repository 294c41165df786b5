-- Values are read and written as Flink's JSON format does.
SELECT k.*, k.place.city, o.total FROM kinds k JOIN orders o ON k.id = o.id;
