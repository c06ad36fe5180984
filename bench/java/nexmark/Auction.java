/** A Nexmark auction, open from `dateTime` to `expires`, both included. */
record Auction(
    long id,
    String itemName,
    String description,
    long initialBid,
    long reserve,
    long dateTime,
    long expires,
    long seller,
    long category,
    String extra) {}
