# Writes OUTPUT, which defines tw::kBuildId as a digest of every file under SOURCES.
file(GLOB_RECURSE files ${SOURCES}/*)
foreach(file IN LISTS files)
  file(SHA1 ${file} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 id "${digests}")
file(WRITE ${OUTPUT} "#include \"cache/build_id.h\"\nconst char* const tw::kBuildId = \"${id}\";\n")
