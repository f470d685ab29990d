# "cpack" makes groupcomm_VERSION_ARCH.deb and, if the GPU modules were built, groupcomm-cuda.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME groupcomm)
set(CPACK_PACKAGE_CONTACT "The groupcomm maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
# Unless it is listed, CPack takes a lone component for none, and ignores its settings.
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# "Unspecified" is CMake's component for whatever names none.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME groupcomm)
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION "The libraries, their headers, gcrun and other programs.")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SHLIBDEPS ON)
# These are loaded on first use, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS "libfabric1 (>= 1.16)")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_RECOMMENDS libpmix2)

# NVIDIA's libraries are seldom from packages whose names could be known here.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The GPU modules. They need NVIDIA's CUDA, NCCL and cuDNN.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "groupcomm (= ${PROJECT_VERSION})")

include(CPack)
