/** A Nexmark bid. It can come before its auction. */
record Bid(
    long auction,
    long bidder,
    long price,
    String channel,
    String url,
    long dateTime,
    String extra) {}
