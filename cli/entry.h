#pragma once

/// The whole command. The Python extension exports it too, so that a wheel holds the compiler once.
extern "C" [[gnu::visibility("default")]] int tilewright_main(int argc, char** argv);
