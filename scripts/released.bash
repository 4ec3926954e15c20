# shellcheck shell=bash
# Builds the released commit, for the scripts that compare with it. Source setup.bash first.

declare -r released_commit=d81fd87
# source/ is that commit's tree, and bin/ has its program and a torture worker on its library.
declare -r released=$PWD/build/released-$released_commit

unpack_released() {
  if [[ ! -d $released/source ]]; then
    if ! git cat-file -e "$released_commit^{commit}"; then
      echo "This clone lacks the release, $released_commit. Run: git fetch --unshallow" >&2
      return 1
    fi
    mkdir -p "$released/unpacking"
    git archive "$released_commit" | tar -x -C "$released/unpacking"
    mv "$released/unpacking" "$released/source"
  fi
}

# Unoptimised, and for plain Redis only, because that builds fastest.
build_released() {
  unpack_released
  local -ra settings=(
    -G Ninja -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 -DCMAKE_UNITY_BUILD=ON
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 "-DCMAKE_INSTALL_PREFIX=$released"
  )
  quietly cmake -S "$released/source" -B "$released/library" "${settings[@]}" \
    -DLATCHKEY_BUILD_CLI=ON -DLATCHKEY_WITH_{TLS,REDLOCK,ETCD,ZOOKEEPER,C_API}=OFF
  quietly cmake --build "$released/library" --target install
  quietly cmake -S tests/torture/released -B "$released/worker" "${settings[@]}" \
    "-Dlatchkey_ROOT=$released"
  quietly cmake --build "$released/worker" --target install
}
