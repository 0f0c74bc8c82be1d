#pragma once

#include <nanobind/nanobind.h>

#include "engine/engine.h"

namespace tw::python {

/// For a function that computes with floats. PyTorch, for one, may have changed the mode.
using InDefaultMode = nanobind::call_guard<DefaultFloatMode>;

/// While it lives, other Python threads run, a terminal shows progress, Ctrl-C stops the work, and
/// floats are in the default mode.
class Interruptible {
 public:
  /// `poll` is None, or a function that stops the work by raising.
  explicit Interruptible(nanobind::handle poll = Py_None) : watcher_([poll] { check(poll); }) {}

 private:
  static void check(nanobind::handle poll) {
    const nanobind::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    if (!poll.is_none()) poll();
  }

  nanobind::gil_scoped_release unlocked_;
  DefaultFloatMode mode_;
  ProgressWatcher watcher_;
};

/// Runs `work`, which must not touch Python, inside an Interruptible.
template <class Work>
auto interruptibly(const Work& work) {
  const Interruptible unlocked;
  return work();
}

}  // namespace tw::python
