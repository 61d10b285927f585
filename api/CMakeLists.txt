add_library(tensorgraft-api SHARED given_options.cpp tensorgraft.cpp)
add_library(Tensorgraft::Tensorgraft ALIAS tensorgraft-api)
set_target_properties(tensorgraft-api PROPERTIES OUTPUT_NAME tensorgraft EXPORT_NAME Tensorgraft SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(tensorgraft-api INTERFACE cxx_std_17)
target_include_directories(tensorgraft-api
    INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
target_link_libraries(tensorgraft-api PRIVATE tensorgraft-core)
target_link_options(tensorgraft-api
    PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Built here only so that the linter knows its flags; a test builds it against an installation.
add_executable(api-example EXCLUDE_FROM_ALL example/main.cpp)
target_link_libraries(api-example PRIVATE Tensorgraft::Tensorgraft)
