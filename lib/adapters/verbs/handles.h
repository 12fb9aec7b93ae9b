// Which objects are ours. A kernel driver refuses a handle that it did not give out, so control
// calls look an object's address up here before they read it. Posts and polls do not.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_HANDLES_H_
#define METAROCE_LIB_ADAPTERS_VERBS_HANDLES_H_

#include <infiniband/verbs.h>

#include <cstdint>

namespace metaroce::verbs {

struct Context;

// What a program passes for an object. It may point anywhere.
struct Handle {
  const char* kind;
  const void* address;
};

inline Handle HandleOf(const ibv_context* object) { return {"context", object}; }
inline Handle HandleOf(const ibv_comp_channel* object) { return {"channel", object}; }
inline Handle HandleOf(const ibv_pd* object) { return {"PD", object}; }
inline Handle HandleOf(const ibv_mr* object) { return {"MR", object}; }
inline Handle HandleOf(const ibv_mw* object) { return {"window", object}; }
inline Handle HandleOf(const ibv_ah* object) { return {"address handle", object}; }
inline Handle HandleOf(const ibv_cq* object) { return {"CQ", object}; }
inline Handle HandleOf(const ibv_cq_ex* object) { return {"CQ", object}; }
inline Handle HandleOf(const ibv_srq* object) { return {"SRQ", object}; }
inline Handle HandleOf(const ibv_qp* object) { return {"QP", object}; }

// While it lives, an object is ours, if it keeps the `context` and `handle` that it has now.
class Registration {
 public:
  explicit Registration(Context& context);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  // Puts `context` back, for the object's destructor.
  ~Registration();

  template <typename Object>
  static Registration Of(Object& object) {
    if constexpr (requires { object.qp_base; }) {
      return Of(object.qp_base);
    } else if constexpr (requires { object.handle; }) {
      return {HandleOf(&object), &object.context, &object.handle};
    } else {
      return {HandleOf(&object), &object.context, nullptr};
    }
  }

  // Within a call, finds the context that `object` belongs to. Returns 0 or an errno value.
  static int Find(Handle object, Context*& owner);

 private:
  Registration(Handle object, ibv_context** context, const uint32_t* handle);
  void Enter() const;

  Context& owner_;
  Handle object_;
  // The object's members, if it has them.
  ibv_context** context_ = nullptr;
  const uint32_t* handle_ = nullptr;
  uint32_t given_handle_ = 0;
};

// The context that `object` belongs to. If it is null, the call `name` has failed with errno.
Context* OwnerOf(const char* name, Handle object);

// For a call's further objects. Returns 0 or an errno value.
int CheckOwn(const Context& context, Handle object);

template <typename Object>
int CheckOwn(const Context& context, const Object* object) {
  return CheckOwn(context, HandleOf(object));
}

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_HANDLES_H_
