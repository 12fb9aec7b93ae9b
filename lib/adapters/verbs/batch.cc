#include "lib/adapters/verbs/batch.h"

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

Batch& BatchOf(ibv_qp_ex* qp) { return *static_cast<Qp*>(qp)->batch; }

void AddTransfer(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
                 __be32 immediate) {
  ibv_send_wr wr = {};
  wr.opcode = opcode;
  wr.imm_data = immediate;
  wr.wr.rdma = {address, rkey};
  BatchOf(qp).Add(wr);
}

void AddAtomic(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
               uint64_t compare_add, uint64_t swap) {
  ibv_send_wr wr = {};
  wr.opcode = opcode;
  wr.wr.atomic = {address, compare_add, swap, rkey};
  BatchOf(qp).Add(wr);
}

void AddInvalidation(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey) {
  ibv_send_wr wr = {};
  wr.opcode = opcode;
  wr.invalidate_rkey = rkey;
  BatchOf(qp).Add(wr);
}

void AddBind(ibv_qp_ex* qp, ibv_mw* mw, uint32_t rkey, const ibv_mw_bind_info* bind_info) {
  ibv_send_wr wr = {};
  wr.opcode = IBV_WR_BIND_MW;
  wr.bind_mw = {mw, rkey, *bind_info};
  BatchOf(qp).Add(wr);
}

template <typename... Arguments>
void FailBatch(ibv_qp_ex* qp, Arguments... /*unused*/) {
  BatchOf(qp).Fail(EOPNOTSUPP);
}

// A template, since older headers lack the last entry.
template <typename Table>
void InstallBuilders(Table& table) {
  table.wr_send = [](ibv_qp_ex* qp) { AddTransfer(qp, IBV_WR_SEND, 0, 0, 0); };
  table.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
    AddTransfer(qp, IBV_WR_SEND_WITH_IMM, 0, 0, immediate);
  };
  table.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    AddTransfer(qp, IBV_WR_RDMA_WRITE, rkey, address, 0);
  };
  table.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 immediate) {
    AddTransfer(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address, immediate);
  };
  table.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    AddTransfer(qp, IBV_WR_RDMA_READ, rkey, address, 0);
  };
  table.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t add) {
    AddAtomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, add, 0);
  };
  table.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t compare,
                               uint64_t swap) {
    AddAtomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, compare, swap);
  };
  table.wr_send_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    AddInvalidation(qp, IBV_WR_SEND_WITH_INV, rkey);
  };
  table.wr_local_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    AddInvalidation(qp, IBV_WR_LOCAL_INV, rkey);
  };
  table.wr_bind_mw = AddBind;
  table.wr_send_tso = FailBatch;
  if constexpr (requires { table.wr_atomic_write; }) table.wr_atomic_write = FailBatch;
}

void InstallSetters(ibv_qp_ex& table) {
  table.wr_set_sge = [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    const ibv_sge sge = {address, length, lkey};
    BatchOf(qp).SetBuffers({&sge, 1});
  };
  table.wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
    BatchOf(qp).SetBuffers({list, count});
  };
  table.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t length) {
    const ibv_data_buf buffer = {data, length};
    BatchOf(qp).SetInline({&buffer, 1});
  };
  table.wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* list) {
    BatchOf(qp).SetInline({list, count});
  };
  table.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t qp_number, uint32_t q_key) {
    BatchOf(qp).SetDestination(ah, qp_number, q_key);
  };
  table.wr_set_xrc_srqn = FailBatch;
}

}  // namespace

Batch::Batch(Qp& qp) : qp_(qp) {
  qp.wr_start = [](ibv_qp_ex* self) { BatchOf(self).Start(); };
  qp.wr_complete = [](ibv_qp_ex* self) { return BatchOf(self).Complete(); };
  qp.wr_abort = [](ibv_qp_ex* self) { BatchOf(self).Abort(); };
  InstallBuilders(qp);
  InstallSetters(qp);
}

void Batch::Start() {
  if (home_.inherited()) return;
  open_.lock();
  error_ = 0;
  requests_.clear();
  sges_.clear();
  inline_bytes_.clear();
}

void Batch::Abort() {
  if (!home_.inherited()) open_.unlock();
}

int Batch::Complete() {
  const int error = DataCall("ibv_wr_complete", ContextOf(qp_.qp_base.context), [&] {
    if (error_ == 0) return Post();
    return Refuse(error_, "a request is unsupported, or the batch or its buffers exceed the QP's");
  });
  Abort();
  return error;
}

// `step` returns 0 or an errno value.
template <typename Step>
void Batch::Build(Step step) {
  if (home_.inherited() || error_ != 0) return;
  try {
    error_ = step();
  } catch (const std::bad_alloc&) {
    error_ = ENOMEM;
  }
}

void Batch::Fail(int error) {
  Build([&] { return error; });
}

void Batch::Add(const ibv_send_wr& wr) {
  Build([&] {
    if (requests_.size() == qp_.cap.max_send_wr) return ENOMEM;
    ibv_send_wr& added = requests_.emplace_back(wr);
    added.wr_id = qp_.wr_id;
    added.send_flags = qp_.wr_flags & ~IBV_SEND_INLINE;
    return 0;
  });
}

ibv_send_wr* Batch::LastWithoutBuffers() {
  return requests_.empty() || requests_.back().num_sge != 0 ? nullptr : &requests_.back();
}

void Batch::SetBuffers(std::span<const ibv_sge> list) {
  Build([&] {
    ibv_send_wr* const wr = LastWithoutBuffers();
    if (wr == nullptr || list.size() > qp_.cap.max_send_sge) return EINVAL;
    sges_.insert(sges_.end(), list.begin(), list.end());
    wr->num_sge = static_cast<int>(list.size());
    return 0;
  });
}

void Batch::SetInline(std::span<const ibv_data_buf> list) {
  Build([&] {
    ibv_send_wr* const wr = LastWithoutBuffers();
    if (wr == nullptr) return EINVAL;
    ibv_sge sge = {.addr = inline_bytes_.size(), .length = 0, .lkey = 0};
    for (const ibv_data_buf& buffer : list) {
      if (buffer.length > qp_.cap.max_inline_data - sge.length) return EINVAL;
      const auto* const bytes = static_cast<const std::byte*>(buffer.addr);
      inline_bytes_.insert(inline_bytes_.end(), bytes, bytes + buffer.length);
      sge.length += buffer.length;
    }
    sges_.push_back(sge);
    wr->num_sge = 1;
    wr->send_flags |= IBV_SEND_INLINE;
    return 0;
  });
}

void Batch::SetDestination(ibv_ah* ah, uint32_t qp_number, uint32_t q_key) {
  Build([&] {
    if (requests_.empty() || qp_.type != IBV_QPT_UD) return EINVAL;
    requests_.back().wr.ud = {ah, qp_number, q_key};
    return 0;
  });
}

int Batch::Post() {
  ibv_sge* next = sges_.data();
  for (ibv_send_wr& wr : requests_) {
    wr.next = &wr == &requests_.back() ? nullptr : &wr + 1;
    wr.sg_list = next;
    next += wr.num_sge;
    if ((wr.send_flags & IBV_SEND_INLINE) != 0) {
      wr.sg_list->addr += reinterpret_cast<uintptr_t>(inline_bytes_.data());
    }
  }
  return PostWhole(qp_, requests_.empty() ? nullptr : requests_.data());
}

}  // namespace metaroce::verbs
