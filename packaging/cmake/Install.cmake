# The folders are fixed, because the programs find their parts relative to themselves.
include(CMakePackageConfigHelpers)

install(TARGETS tensorgraft DESTINATION bin)
install(DIRECTORY resources/ DESTINATION share/tensorgraft PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE packaging/NOTICE DESTINATION share/doc/tensorgraft)
install(DIRECTORY docs DESTINATION share/doc/tensorgraft)
install(DIRECTORY app/library/example DESTINATION share/doc/tensorgraft/app/library)
install(FILES app/library/tensorgraft.h DESTINATION share/doc/tensorgraft/app/library) # the manual links it

set(manual ${PROJECT_BINARY_DIR}/app/manual)
install(FILES ${manual}/tensorgraft.1 DESTINATION share/man/man1)
install(FILES ${manual}/tensorgraft.bash DESTINATION share/bash-completion/completions RENAME tensorgraft)
install(FILES ${manual}/_tensorgraft DESTINATION share/zsh/site-functions)

install(TARGETS tensorgraft-library EXPORT Tensorgraft DESTINATION lib)
install(FILES app/library/tensorgraft.h DESTINATION include)
install(EXPORT Tensorgraft NAMESPACE Tensorgraft:: FILE TensorgraftConfig.cmake DESTINATION lib/cmake/Tensorgraft)
write_basic_package_version_file(TensorgraftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TensorgraftConfigVersion.cmake DESTINATION lib/cmake/Tensorgraft)

# All that `cmake --install` needs.
add_custom_target(tensorgraft-installed)
add_dependencies(tensorgraft-installed tensorgraft-programs tensorgraft-manual tensorgraft-library)

if(TENSORGRAFT_COMPUTE)
    install(TARGETS tensorgraft-compute DESTINATION lib/tensorgraft)
endif()

if(TENSORGRAFT_GUI)
    set(id org.tensorgraft.Tensorgraft)
    install(TARGETS tensorgraft-gui DESTINATION bin)
    install(FILES packaging/desktop/${id}.desktop DESTINATION share/applications)
    install(FILES packaging/desktop/${id}.metainfo.xml DESTINATION share/metainfo)
    install(FILES packaging/desktop/${id}.xml DESTINATION share/mime/packages)
    install(FILES resources/icons/tensorgraft.svg DESTINATION share/icons/hicolor/scalable/apps RENAME ${id}.svg)
endif()
