#include "fixture.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sched.h>

#include <chrono>
#include <cstring>
#include <stdexcept>

#include "tests/support/waiting.h"

namespace metaroce::cm_test {

void Must(bool succeeded, const char* what) {
  if (!succeeded) throw std::runtime_error(std::string(what) + ": " + std::strerror(errno));
}

At::At(const char* host, uint16_t port) {
  addrinfo hints = {};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  Must(getaddrinfo(host, std::to_string(port).c_str(), &hints, &found) == 0, host);
  std::memcpy(&storage_, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
}

std::string HostOf(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text = {};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

rdma_conn_param Param(const std::string& private_data) {
  return {private_data.data(), static_cast<uint8_t>(private_data.size()), 1, 1, 0, 7, 7, 0, 0};
}

ibv_qp_init_attr SmallQp(ibv_qp_type type) {
  ibv_qp_init_attr attr = {};
  attr.cap = {4, 4, 1, 1, 0};
  attr.qp_type = type;
  attr.sq_sig_all = 1;
  return attr;
}

ibv_qp_attr Query(ibv_qp* qp) {
  ibv_qp_attr attr = {};
  ibv_qp_init_attr init = {};
  Must(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0, "ibv_query_qp");
  return attr;
}

ibv_wc Completion(ibv_cq* cq) {
  const auto give_up = std::chrono::steady_clock::now() + kPatience;
  ibv_wc completion = {};
  while (ibv_poll_cq(cq, 1, &completion) != 1) {
    Must(std::chrono::steady_clock::now() < give_up, "no completion");
    sched_yield();
  }
  return completion;
}

// ---- Side

Side::Side(rdma_port_space space) : space_(space), channel_(rdma_create_event_channel()) {
  Must(channel_ != nullptr, "rdma_create_event_channel");
}

Side::~Side() {
  while (!ids_.empty()) Destroy(ids_.back());
  if (region_ != nullptr) rdma_dereg_mr(region_);
  rdma_destroy_event_channel(channel_);
}

rdma_cm_id* Side::NewId() {
  rdma_cm_id* id = nullptr;
  Must(rdma_create_id(channel_, &id, this, space_) == 0, "rdma_create_id");
  return ids_.emplace_back(id);
}

rdma_cm_id* Side::Bind(const char* host) {
  rdma_cm_id* id = NewId();
  Must(rdma_bind_addr(id, At(host, 0).get()) == 0, "rdma_bind_addr");
  return id;
}

rdma_cm_id* Side::Listen(const char* host, int backlog) {
  rdma_cm_id* id = Bind(host);
  Must(rdma_listen(id, backlog) == 0, "rdma_listen");
  return id;
}

rdma_cm_id* Side::Resolve(uint16_t port, const char* host) {
  rdma_cm_id* id = NewId();
  Must(rdma_resolve_addr(id, nullptr, At(host, port).get(), 1000) == 0, "rdma_resolve_addr");
  Await(RDMA_CM_EVENT_ADDR_RESOLVED);
  Must(rdma_resolve_route(id, 1000) == 0, "rdma_resolve_route");
  Await(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return id;
}

rdma_cm_id* Side::Connect(uint16_t port, const char* host) {
  rdma_cm_id* id = Resolve(port, host);
  AddQp(id);
  Must(rdma_connect(id, nullptr) == 0, "rdma_connect");
  return id;
}

rdma_cm_id* Side::Accept() {
  rdma_cm_id* id = Await(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  AddQp(id);
  Must(rdma_accept(id, nullptr) == 0, "rdma_accept");
  return id;
}

void Side::AddQp(rdma_cm_id* id) {
  ibv_qp_init_attr attr = SmallQp(id->qp_type);
  Must(rdma_create_qp(id, nullptr, &attr) == 0, "rdma_create_qp");
  if (region_ != nullptr) return;
  region_ = ibv_reg_mr(id->pd, memory_.data(), memory_.size(),
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
  Must(region_ != nullptr, "ibv_reg_mr");
}

void Side::Destroy(rdma_cm_id* id) {
  std::erase(ids_, id);
  rdma_destroy_ep(id);
}

Heard Side::Await(rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  Must(test::IsReadable(channel_->fd, kPatience), rdma_event_str(type));
  Must(rdma_get_cm_event(channel_, &event) == 0, "rdma_get_cm_event");
  const rdma_cm_event_type got = event->event;
  const rdma_conn_param& param = event->param.conn;
  const auto* data = static_cast<const char*>(param.private_data);
  Heard heard = {
      event->id,      event->listen_id, event->status, param, {data, data + param.private_data_len},
      event->param.ud};
  if (got == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back(event->id);
  Must(rdma_ack_cm_event(event) == 0, "rdma_ack_cm_event");
  if (got == type) return heard;
  throw std::runtime_error(std::string(rdma_event_str(got)) + " with status " +
                           std::to_string(heard.status) + " in place of " + rdma_event_str(type));
}

bool Side::HasEvent() const { return test::IsReadable(channel_->fd); }

void Side::PostSend(rdma_cm_id* id) {
  Must(rdma_post_send(id, nullptr, memory_.data(), memory_.size(), region_, 0) == 0, "send");
}

void Side::PostReceive(rdma_cm_id* id) {
  Must(rdma_post_recv(id, nullptr, memory_.data(), memory_.size(), region_) == 0, "receive");
}

// ---- Pair

Pair::Pair(const char* listen_on, const char* connect_to)
    : listener(server.Listen(listen_on)),
      active(client.Connect(PortOf(listener), connect_to)),
      passive(server.Accept()) {
  client.Await(RDMA_CM_EVENT_ESTABLISHED);
  server.Await(RDMA_CM_EVENT_ESTABLISHED);
}

bool Pair::Carries() {
  client.memory().fill(client.memory()[0] + 1);
  server.PostReceive(passive);
  client.PostSend(active);
  return Completion(passive->recv_cq).status == IBV_WC_SUCCESS &&
         Completion(active->send_cq).status == IBV_WC_SUCCESS && server.memory() == client.memory();
}

// ---- Tcp

Tcp Tcp::Bound() {
  Tcp tcp(socket(AF_INET, SOCK_STREAM, 0));
  Must(bind(tcp.fd_.get(), At("127.0.0.1", 0).get(), sizeof(sockaddr_in)) == 0, "bind");
  return tcp;
}

Tcp Tcp::To(uint16_t port, const char* host) {
  Tcp tcp(socket(AF_INET, SOCK_STREAM, 0));
  if (connect(tcp.fd_.get(), At(host, port).get(), sizeof(sockaddr_in)) != 0) tcp.fd_ = {};
  return tcp;
}

uint16_t BoundPort(const UniqueFd& socket) {
  sockaddr_in address = {};
  socklen_t size = sizeof(address);
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

void Tcp::Listen() const { Must(listen(fd_.get(), 8) == 0, "listen"); }

Tcp Tcp::Accept() const {
  Must(test::IsReadable(fd_.get(), kPatience), "no connection");
  return Tcp(accept(fd_.get(), nullptr, nullptr));
}

void Tcp::Write(const std::string& bytes) const {
  Must(send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes), "send");
}

std::string Tcp::Read(size_t length) const {
  std::string bytes;
  char byte = 0;
  while (bytes.size() < length) {
    Must(test::IsReadable(fd_.get(), kPatience), "nothing to read");
    if (recv(fd_.get(), &byte, 1, 0) != 1) break;
    bytes += byte;
  }
  return bytes;
}

void Tcp::Reset() {
  const linger none = {1, 0};
  setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &none, sizeof(none));
  fd_ = {};
}

}  // namespace metaroce::cm_test
