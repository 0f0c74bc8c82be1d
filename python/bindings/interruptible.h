#pragma once

#include <nanobind/nanobind.h>

#include "support/progress.h"

namespace tw::python {

/// While it lives, other Python threads run, a terminal shows progress, and Ctrl-C stops the work.
class Interruptible {
  static void check_signals() {
    const nanobind::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }

  nanobind::gil_scoped_release unlocked_;
  ProgressWatcher watcher_{check_signals};
};

}  // namespace tw::python
