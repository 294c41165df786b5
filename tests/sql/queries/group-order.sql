SELECT currency, FIRST_VALUE(shopper) AS earliest, LAST_VALUE(shopper) AS latest, LISTAGG(shopper, '+') AS everyone
FROM orders GROUP BY currency;
