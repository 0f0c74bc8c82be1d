file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tw_server STATIC ${sources})
tilewright_unite(tw_server)
target_include_directories(tw_server PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tw_server PUBLIC tw_llm PRIVATE PkgConfig::HTTPLIB OpenSSL::Crypto)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS chat.html)
file(READ chat.html page)
file(CONFIGURE OUTPUT chat_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
