#ifndef METAROCE_LIB_ADAPTERS_VERBS_BATCH_H_
#define METAROCE_LIB_ADAPTERS_VERBS_BATCH_H_

#include <infiniband/verbs.h>

#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "base/process/fork.h"

namespace metaroce::verbs {

struct Qp;

// The ibv_wr_* calls. It collects requests from ibv_wr_start() on, and ibv_wr_complete() posts all
// or none. Its vectors keep their memory, so only the largest batch so far allocates.
class Batch {
 public:
  // Fills in the functions of `qp`.
  explicit Batch(Qp& qp);

  void Start();
  int Complete();
  void Abort();

  // Takes `wr` without its id, flags and buffers.
  void Add(const ibv_send_wr& wr);
  // These two give the last request its buffers.
  void SetBuffers(std::span<const ibv_sge> list);
  void SetInline(std::span<const ibv_data_buf> list);
  // Of the last request, on a UD QP.
  void SetDestination(ibv_ah* ah, uint32_t qp_number, uint32_t q_key);
  // Complete() will return the first such error.
  void Fail(int error);

 private:
  template <typename Step>
  void Build(Step step);
  // Null if there is none, or it has buffers already.
  ibv_send_wr* LastWithoutBuffers();
  int Post();

  Qp& qp_;
  const HomeProcess home_;
  std::mutex open_;
  int error_ = 0;
  // Until Post(), requests hold no pointers into the other two vectors, which may reallocate.
  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> sges_;
  std::vector<std::byte> inline_bytes_;
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_BATCH_H_
