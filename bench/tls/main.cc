// What PSP is compared with: one TLS 1.3 stream over TCP on loopback, between two processes, with
// OpenSSL and AES-128-GCM. Each end cycles through 1 MiB, as `perf write_bw -s 1M` does.

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/net/tcp.h"
#include "base/status.h"
#include "base/text/units.h"
#include "bench/support/process.h"
#include "lib/command/console.h"
#include "lib/command/subcommand.h"

namespace metaroce::bench {
namespace {

constexpr int kMessageBytes = 1 << 20;
// A system call for each record of 16 KiB would be slower.
constexpr int kBufferBytes = 256 << 10;
constexpr Duration kPatience = std::chrono::seconds(30);

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

absl::Status Check(bool succeeded) {
  if (succeeded) return absl::OkStatus();
  const char* const reason = ERR_reason_error_string(ERR_get_error());
  return absl::InternalError(absl::StrCat("TLS failed: ", absl::NullSafeStringView(reason)));
}

absl::Status AddCertificate(SSL_CTX* context) {
  const Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const Owned<X509> certificate(X509_new(), X509_free);
  X509* const own = certificate.get();
  return Check(key && own != nullptr && X509_gmtime_adj(X509_getm_notBefore(own), 0) != nullptr &&
               X509_gmtime_adj(X509_getm_notAfter(own), 3600) != nullptr &&
               X509_set_pubkey(own, key.get()) == 1 && X509_sign(own, key.get(), nullptr) > 0 &&
               SSL_CTX_use_certificate(context, own) == 1 &&
               SSL_CTX_use_PrivateKey(context, key.get()) == 1);
}

absl::StatusOr<Owned<SSL>> Handshake(const UniqueFd& socket, bool server) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  METAROCE_RETURN_IF_ERROR(Check(
      context && SSL_CTX_set_ciphersuites(context.get(), "TLS_AES_128_GCM_SHA256") == 1 &&
      SSL_CTX_set_num_tickets(context.get(), 0) == 1 && fcntl(socket.get(), F_SETFL, 0) == 0));
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_default_read_buffer_len(context.get(), kBufferBytes);
  if (server) METAROCE_RETURN_IF_ERROR(AddCertificate(context.get()));
  Owned<SSL> tls(SSL_new(context.get()), SSL_free);
  METAROCE_RETURN_IF_ERROR(Check(tls && SSL_set_fd(tls.get(), socket.get()) == 1 &&
                                 (server ? SSL_accept(tls.get()) : SSL_connect(tls.get())) == 1));
  BIO* const buffer = BIO_new(BIO_f_buffer());
  BIO_set_write_buffer_size(buffer, kBufferBytes);
  SSL_set0_wbio(tls.get(), BIO_push(buffer, BIO_new_socket(socket.get(), BIO_NOCLOSE)));
  return tls;
}

absl::Status Receive(const UniqueFd& listener) {
  METAROCE_ASSIGN_OR_RETURN(const TcpConnection connection,
                            TcpAccept(listener, Deadline(kPatience), /*close_on_fork=*/false));
  METAROCE_ASSIGN_OR_RETURN(const Owned<SSL> tls, Handshake(connection.socket, /*server=*/true));
  std::vector<char> memory(kMessageBytes);
  for (int offset = 0;;) {
    const int count = SSL_read(tls.get(), &memory[offset], kMessageBytes - offset);
    if (count <= 0) return Check(SSL_get_error(tls.get(), count) == SSL_ERROR_ZERO_RETURN);
    offset = (offset + count) % kMessageBytes;
  }
}

// The time ends when the receiver has read everything, and so closes its socket.
absl::StatusOr<double> SendForGbps(uint16_t port, Duration duration) {
  METAROCE_ASSIGN_OR_RETURN(
      const TcpConnection connection,
      TcpConnect("127.0.0.1", port, Deadline(kPatience), /*await_listener=*/false));
  METAROCE_ASSIGN_OR_RETURN(const Owned<SSL> tls, Handshake(connection.socket, /*server=*/false));
  const std::vector<char> memory(kMessageBytes, 1);
  const Time start = Now();
  uint64_t bytes = 0;
  for (; Now() < start + duration; bytes += kMessageBytes) {
    METAROCE_RETURN_IF_ERROR(Check(SSL_write(tls.get(), memory.data(), kMessageBytes) > 0));
  }
  METAROCE_RETURN_IF_ERROR(
      Check(SSL_shutdown(tls.get()) >= 0 && BIO_flush(SSL_get_wbio(tls.get())) == 1));
  WaitReadable(connection.socket.get(), kPatience);
  return Gbps(bytes, Now() - start);
}

absl::Status Measure(Duration duration, const std::optional<std::string>& cpus_flag) {
  METAROCE_ASSIGN_OR_RETURN(const Cpus cpus,
                            ReadCpus(cpus_flag, /*client_here=*/true, /*server_here=*/true));
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd listener,
                            TcpListen("127.0.0.1", 0, /*close_on_fork=*/false));
  const auto serve = [&] {
    const absl::Status pinned = PinTo(cpus.server);
    return cli::Finish(pinned.ok() ? Receive(listener) : pinned);
  };
  METAROCE_ASSIGN_OR_RETURN(ChildProcess server, ChildProcess::Start(serve));
  METAROCE_RETURN_IF_ERROR(PinTo(cpus.client));
  METAROCE_ASSIGN_OR_RETURN(const double gbps,
                            SendForGbps(SocketAddress::LocalOf(listener).port, duration));
  METAROCE_RETURN_IF_ERROR(server.Join(kPatience));
  cli::Print(absl::StrCat(gbps, " Gbit/s\n"));
  return absl::OkStatus();
}

}  // namespace
}  // namespace metaroce::bench

int main(int argc, char** argv) {
  using namespace metaroce;
  std::signal(SIGPIPE, SIG_IGN);
  Duration duration = std::chrono::seconds(1);
  std::optional<std::string> cpus;
  return cli::Main(
      argc, argv,
      {.name = "tls_stream",
       .summary = "Measure one TLS stream over TCP on loopback",
       .groups = {{"Options",
                   {cli::ValueFlag("-D,--duration", "TIME", cli::kRunTime, duration,
                                   "How long to run."),
                    cli::TextFlag("--cpus", "A,B", cpus, "The sender's and the receiver's CPU.")}}},
       .run = [&] { return cli::Finish(bench::Measure(duration, cpus)); }});
}
