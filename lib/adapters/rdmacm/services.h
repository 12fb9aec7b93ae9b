#ifndef METAROCE_LIB_ADAPTERS_RDMACM_SERVICES_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_SERVICES_H_

#include <memory>
#include <mutex>
#include <utility>

#include "base/process/log.h"
#include "lib/adapters/rdmacm/backup_sockets.h"
#include "lib/adapters/rdmacm/device.h"
#include "lib/adapters/rdmacm/plane_advice.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/settings.h"

namespace metaroce::cm {

// What all the ids of a process share.
struct Services {
  Services(const Settings& read, std::unique_ptr<Device> opened, std::mutex& mutex)
      : settings(read),
        device(std::move(opened)),
        reactor(mutex),
        backup_sockets(reactor, *device, settings.keys),
        advice(*device) {}

  const Settings settings;
  const std::unique_ptr<const Device> device;
  Reactor reactor;
  BackupSockets backup_sockets;
  PlaneAdvice advice;
  Throttle refusals;  // Of peers that lack our key.
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_SERVICES_H_
