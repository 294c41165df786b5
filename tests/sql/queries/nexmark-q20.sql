SELECT b.auction, price, b.ts, item, seller FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10;
