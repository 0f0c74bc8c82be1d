#include "entry.h"

int main(int argc, char** argv) { return tilewright_main(argc, argv); }
