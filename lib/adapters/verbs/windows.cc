#include "lib/adapters/verbs/windows.h"

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

// The part of a window's key that the program chooses. The rest names the window.
constexpr uint32_t kChosenKeyBits = 0xff;

ibv_mw* AllocateWindow(ibv_pd* pd, ibv_mw_type type) {
  return CreateCall<Mw>("ibv_alloc_mw", pd, [&](Context& context, Mw*& result) {
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
      return Refuse(EINVAL, "a window's type is 1 or 2");
    }
    if (context.mws.size() == kMaxMws) return Refuse(ENOMEM, "max_mw is %u", kMaxMws);
    Pd& domain = *static_cast<Pd*>(pd);
    auto window =
        domain.core.CreateWindow(type == IBV_MW_TYPE_1 ? WindowType::kType1 : WindowType::kType2);
    if (!window.ok()) return Refuse(window.status());
    const ibv_mw base = {pd->context, pd, window->key(), context.next_handle++, type};
    result = context.mws.Add(std::make_unique<Mw>(base, *std::move(window)));
    ++domain.users;
    return 0;
  });
}

int FreeWindow(ibv_mw* mw) {
  return DestroyCall("ibv_dealloc_mw", mw, [&](Context& context) {
    const std::lock_guard hold(context.control);
    --static_cast<Pd*>(mw->pd)->users;
    context.mws.Take(*static_cast<Mw*>(mw));
    return 0;
  });
}

int BindType1(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  return DataCall("ibv_bind_mw", ContextOf(qp->context), [&] {
    ibv_send_wr wr = {};
    wr.wr_id = bind->wr_id;
    wr.opcode = IBV_WR_BIND_MW;
    wr.send_flags = bind->send_flags;
    wr.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info};
    return PostWhole(Qp::Of(qp), &wr);
  });
}

}  // namespace

int CheckBind(const Qp& qp, const ibv_send_wr& wr) {
  const ibv_mw* const mw = wr.bind_mw.mw;
  const ibv_mw_bind_info& info = wr.bind_mw.bind_info;
  if (mw == nullptr || mw->context != qp.qp_base.context) {
    return Refuse(EINVAL, "the window is not of the QP's context");
  }
  if (info.mr != nullptr ? info.mr->context != mw->context : info.length != 0) {
    return Refuse(EINVAL, "the MR is not of the QP's context");
  }
  if (mw->type == IBV_MW_TYPE_1 && (info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) {
    return Refuse(EINVAL, "a window of type 1 cannot be zero-based");
  }
  return 0;
}

absl::Status PostBind(Tag& core, const ibv_send_wr& wr, const RequestOptions& options) {
  ibv_mw& mw = *wr.bind_mw.mw;
  const ibv_mw_bind_info& info = wr.bind_mw.bind_info;
  Binding binding = {
      .key = (mw.rkey & ~kChosenKeyBits) | (wr.bind_mw.rkey & kChosenKeyBits),
      .remote_address = (info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : info.addr,
      .access = RemoteAccessOf(info.mw_access_flags)};
  if (info.length != 0) {
    binding.bytes = {reinterpret_cast<std::byte*>(info.addr), info.length, info.mr->lkey};
    ContextOf(mw.context).iovas.Translate({&binding.bytes, 1});
  }
  absl::Status status = core.Bind(binding, options);
  if (status.ok()) mw.rkey = binding.key;
  return status;
}

void InstallWindows(Context& context) {
  context.context.ops.alloc_mw = AllocateWindow;
  context.context.ops.dealloc_mw = FreeWindow;
  context.context.ops.bind_mw = BindType1;
}

}  // namespace metaroce::verbs
