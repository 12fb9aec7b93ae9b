// Each control call, given an object that is not ours, in each way that one can be so.

#include <functional>
#include <utility>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

// A call on an object, which gives 0 or an errno value.
template <typename Object>
struct Use {
  const char* name;
  std::function<int(Object*)> call;
  // verbs.h follows the object's `context` before the library sees the call.
  bool is_inline = false;
  // It also takes the host's objects, so one of another context is wrong.
  bool mixes = false;
};

int ErrnoIf(bool failed) { return failed ? errno : 0; }

class VerbsHandles : public TwoHosts {
 protected:
  // `make` gives an object of a host. The last of `uses` destroys it.
  template <typename Object>
  void Check(const std::function<Object*(const Host&)>& make,
             const std::vector<Use<Object>>& uses) {
    Object* const object = make(a_);
    ASSERT_NE(object, nullptr);
    for (const Use<Object>& use : uses) {
      SCOPED_TRACE(use.name);
      const auto refuses = [&](const char* what, Object* given, int error) {
        errno = 0;
        EXPECT_EQ(use.call(given), error) << what;
        EXPECT_EQ(errno, error) << what;
      };
      if constexpr (requires { object->handle; }) {
        const uint32_t handle = std::exchange(object->handle, 0xdeadbeef);
        refuses("a changed handle", object, ENOENT);
        object->handle = handle;
      }
      Object other = *object;
      refuses("a copy", &other, ENOENT);
      other = {};
      other.context = a_.context;
      refuses("a dummy", &other, ENOENT);
      object->context = b_.context;
      refuses("a changed context", object, EINVAL);
      if (!use.is_inline) {
        object->context = nullptr;
        refuses("a null context", object, EINVAL);
        refuses("another kind", reinterpret_cast<Object*>(a_.context), ENOENT);
        if (!use.mixes) refuses("null", nullptr, EINVAL);
      }
      object->context = a_.context;
      if (use.mixes) refuses("one of another context", make(b_), EINVAL);
    }

    // Nothing was changed meanwhile, though it may be in use now.
    Object* const unused = make(a_);
    for (const Use<Object>& use : uses) {
      EXPECT_EQ(use.call(&use == &uses.back() ? unused : object), 0) << use.name;
    }
    if (!uses.back().is_inline) {
      EXPECT_EQ(uses.back().call(unused), ENOENT) << "a second " << uses.back().name;
    }
  }

  template <typename Object>
  Use<Object> AsPartOfAQp(const char* name, Object* ibv_qp_init_attr_ex::* member) {
    const auto call = [this, member](Object* object) {
      ibv_qp_init_attr_ex init = a_.QpInit();
      init.*member = object;
      return ErrnoOf(a_.MakeQp(init));
    };
    return {.name = name, .call = call, .mixes = true};
  }

  ibv_srq_init_attr srq_init_ = {nullptr, {1, 1, 0}};
  ibv_ah_attr address_ = Towards(b_, b_.qp).ah_attr;
};

TEST_F(VerbsHandles, OfProtectionDomains) {
  ibv_qp_init_attr init = {nullptr, a_.cq, a_.cq, nullptr, {}, IBV_QPT_RC, 0};
  ibv_mr* const mr = ibv_reg_mr(a_.pd, &init, 1, 0);
  Check<ibv_pd>(
      [](const Host& host) { return ibv_alloc_pd(host.context); },
      {{"reg_mr", [&](ibv_pd* pd) { return ErrnoOf(ibv_reg_mr(pd, &init, 1, 0)); }},
       {"create_srq", [&](ibv_pd* pd) { return ErrnoOf(ibv_create_srq(pd, &srq_init_)); }},
       {"create_qp", [&](ibv_pd* pd) { return ErrnoOf(ibv_create_qp(pd, &init)); }},
       {"create_ah", [&](ibv_pd* pd) { return ErrnoOf(ibv_create_ah(pd, &address_)); }},
       {"alloc_mw", [](ibv_pd* pd) { return ErrnoOf(ibv_alloc_mw(pd, IBV_MW_TYPE_1)); }, true},
       {.name = "rereg_mr",
        .call =
            [&](ibv_pd* pd) {
              return ErrnoIf(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, nullptr, 0, 0) != 0);
            },
        .mixes = true},
       AsPartOfAQp("create_qp_ex", &ibv_qp_init_attr_ex::pd),
       {"dealloc_pd", ibv_dealloc_pd}});
}

TEST_F(VerbsHandles, OfRegions) {
  const auto change = [](ibv_mr* mr) {
    return ErrnoIf(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, kAllAccess) !=
                   0);
  };
  Check<ibv_mr>([&](const Host& host) { return ibv_reg_mr(host.pd, a_.memory.data(), 8, 0); },
                {{"rereg_mr", change}, {"dereg_mr", ibv_dereg_mr}});
}

TEST_F(VerbsHandles, OfWindows) {
  Check<ibv_mw>([](const Host& host) { return ibv_alloc_mw(host.pd, IBV_MW_TYPE_2); },
                {{"dealloc_mw", ibv_dealloc_mw, true}});
}

TEST_F(VerbsHandles, OfAddresses) {
  Check<ibv_ah>([&](const Host& host) { return ibv_create_ah(host.pd, &address_); },
                {{"destroy_ah", ibv_destroy_ah}});
}

TEST_F(VerbsHandles, OfChannels) {
  const auto create_cq = [&](ibv_comp_channel* channel) {
    return ErrnoOf(ibv_create_cq(a_.context, 1, nullptr, channel, 0));
  };
  Check<ibv_comp_channel>([](const Host& host) { return ibv_create_comp_channel(host.context); },
                          {{.name = "create_cq", .call = create_cq, .mixes = true},
                           {"destroy_comp_channel", ibv_destroy_comp_channel}});
}

TEST_F(VerbsHandles, OfCompletionQueues) {
  Check<ibv_cq>(
      [](const Host& host) { return ibv_create_cq(host.context, 1, nullptr, nullptr, 0); },
      {{"resize_cq", [](ibv_cq* cq) { return ibv_resize_cq(cq, 8); }},
       AsPartOfAQp("send_cq", &ibv_qp_init_attr_ex::send_cq),
       AsPartOfAQp("recv_cq", &ibv_qp_init_attr_ex::recv_cq),
       {"destroy_cq", ibv_destroy_cq}});
}

TEST_F(VerbsHandles, OfSharedReceiveQueues) {
  ibv_srq_attr attr = {};
  Check<ibv_srq>(
      [&](const Host& host) { return ibv_create_srq(host.pd, &srq_init_); },
      {{"modify_srq", [&](ibv_srq* srq) { return ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT); }},
       {"query_srq", [&](ibv_srq* srq) { return ibv_query_srq(srq, &attr); }},
       AsPartOfAQp("create_qp_ex", &ibv_qp_init_attr_ex::srq),
       {"destroy_srq", ibv_destroy_srq}});
}

TEST_F(VerbsHandles, OfQueuePairs) {
  ibv_qp_attr attr = {};
  ibv_qp_init_attr init = {};
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    const auto make = [&](const Host& host) {
      ibv_qp_init_attr_ex typed = host.QpInit();
      typed.qp_type = type;
      return host.MakeQp(typed);
    };
    Check<ibv_qp>(
        make, {{"modify_qp", [&](ibv_qp* qp) { return ibv_modify_qp(qp, &attr, IBV_QP_STATE); }},
               {"query_qp", [&](ibv_qp* qp) { return ibv_query_qp(qp, &attr, 0, &init); }},
               {"destroy_qp", ibv_destroy_qp}});
  }
}

TEST_F(VerbsHandles, OfContexts) {
  ibv_context copy = *a_.context;
  copy.abi_compat = nullptr;
  ibv_context* const closed = b_.context;
  b_.Close();
  ibv_device_attr device;
  ibv_gid gid;
  ibv_async_event event;
  for (ibv_context* context : {&copy, closed, static_cast<ibv_context*>(nullptr)}) {
    const int error = context == nullptr ? EINVAL : ENOENT;
    EXPECT_EQ(ErrnoOf(ibv_alloc_pd(context)), error);
    EXPECT_EQ(ErrnoOf(ibv_create_cq(context, 1, nullptr, nullptr, 0)), error);
    EXPECT_EQ(ErrnoOf(ibv_create_comp_channel(context)), error);
    EXPECT_EQ(ibv_query_device(context, &device), error);
    EXPECT_EQ(ErrnoIf(ibv_query_gid(context, 1, 0, &gid) == -1), error);
    EXPECT_EQ(ErrnoIf(ibv_get_async_event(context, &event) == -1), error);
    EXPECT_EQ(ErrnoIf(ibv_close_device(context) == -1), error);
  }
}

TEST_F(VerbsHandles, ClosingTheDeviceDestroysEvenAnObjectWhoseContextWasChanged) {
  ibv_qp* const qp = a_.qp;
  qp->context = nullptr;
  a_.Close();
  EXPECT_EQ(ibv_destroy_qp(qp), ENOENT);
}

}  // namespace
}  // namespace metaroce::test
