#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace dpuforge {

template <class Signature>
class FunctionRef;

// A parameter type for a lambda that is called before the function returns. Unlike std::function
// it never allocates, so kernels may use it in every run.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Body>
    requires(!std::same_as<std::remove_cvref_t<Body>, FunctionRef>)
  FunctionRef(Body&& body)
      : body_(const_cast<std::remove_cvref_t<Body>*>(std::addressof(body))),
        call_([](void* erased, Args... args) -> Result {
          return static_cast<Result>(
              (*static_cast<std::remove_reference_t<Body>*>(erased))(std::forward<Args>(args)...));
        }) {}

  Result operator()(Args... args) const { return call_(body_, std::forward<Args>(args)...); }

 private:
  void* body_;
  Result (*call_)(void*, Args...);
};

}  // namespace dpuforge
