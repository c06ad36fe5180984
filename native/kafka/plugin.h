// The addon is also a librdkafka plugin, which is how it reaches the clients that the client
// package makes. A client whose settings have `plugin.library.paths` (this addon) and then
// `streambed.ticket` (a number from NewTicket) leaves its handle here when it is created.
#pragma once

#include <cstdint>

#include "kafka/librdkafka.h"

namespace streambed::kafka {

uint32_t NewTicket();

// Gives each handle out once. Null if no live client has that ticket.
rd::Handle* ClaimHandle(uint32_t ticket);

}  // namespace streambed::kafka
