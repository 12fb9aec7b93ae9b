// run_subject STEP...: a verbs program for the tests of `metaroce run`, which does what it is told.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

// With `accepts`, it is the server, and its client goes unnoticed.
bool ConnectByTcp(bool accepts) {
  sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* const any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, any, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, any, &size) != 0) {
    return false;
  }
  if (!accepts) return connect(client, any, size) == 0;
  return syscall(SYS_connect, client, any, size) == 0 && accept(listener, nullptr, nullptr) >= 0;
}

bool Take(std::string_view step, std::optional<Host>& a, std::optional<Host>& b) {
  if (step == "list") return ibv_get_device_list(nullptr) != nullptr;
  if (step == "query") {
    ibv_port_attr port = {};
    return ibv_query_port(OpenDevice(), 1, &port) == 0;
  }
  if (step == "tcp" || step == "accept") return ConnectByTcp(step == "accept");
  if (step == "refused") {
    ibv_send_wr request = {};
    ibv_send_wr* bad = nullptr;
    return ibv_post_send(a.emplace().qp, &request, &bad) == EINVAL;
  }
  if (step == "connect") {
    Connect(a.emplace(), b.emplace());
    return true;
  }
  if (step == "write") {
    return Perform(*a, {IBV_WR_RDMA_WRITE, a->Sge(0, 4000), b->Address(), b->mr->rkey}) ==
           IBV_WC_SUCCESS;
  }
  if (step == "_exit") _exit(EXIT_SUCCESS);
  if (step == "die") std::raise(SIGKILL);
  return false;
}

}  // namespace
}  // namespace metaroce::test

int main(int argc, char** argv) {
  std::optional<metaroce::test::Host> a;
  std::optional<metaroce::test::Host> b;
  for (int i = 1; i < argc; ++i) {
    if (!metaroce::test::Take(argv[i], a, b)) return EXIT_FAILURE;
  }
}
