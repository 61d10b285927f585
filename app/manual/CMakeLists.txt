add_executable(write-manual completion.cpp main.cpp man_page.cpp)
target_link_libraries(write-manual PRIVATE tensorgraft-commands)

set(written tensorgraft.1 tensorgraft.bash _tensorgraft)
file(GLOB recipes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/resources/recipes/*.yaml)
add_custom_command(OUTPUT ${written} COMMAND write-manual ${CMAKE_CURRENT_BINARY_DIR}
                   DEPENDS write-manual ${recipes} VERBATIM)
add_custom_target(tensorgraft-manual ALL DEPENDS ${written})
