// Everything that an ordinary program needs. docs/api.md is the guide.

#ifndef METAROCE_METAROCE_H_
#define METAROCE_METAROCE_H_

#include "metaroce/address.h"
#include "metaroce/buffer.h"
#include "metaroce/channel.h"
#include "metaroce/completion_queue.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/datagram_queue_pair.h"
#include "metaroce/device.h"
#include "metaroce/event.h"
#include "metaroce/memory_region.h"
#include "metaroce/memory_window.h"
#include "metaroce/protection_domain.h"
#include "metaroce/queue_pair.h"
#include "metaroce/request.h"
#include "metaroce/settings.h"
#include "metaroce/shared_receive_queue.h"
#include "metaroce/tag.h"

#endif  // METAROCE_METAROCE_H_
