// The socket options of UDP, with those that glibc lacks before 2.30 although the kernel has them.

#ifndef METAROCE_BASE_NET_UDP_OPTIONS_H_
#define METAROCE_BASE_NET_UDP_OPTIONS_H_

#include <netinet/udp.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

#endif  // METAROCE_BASE_NET_UDP_OPTIONS_H_
