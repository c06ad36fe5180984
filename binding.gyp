{
  'variables': {
    'vendor': '<!(node scripts/native-inputs.js vendor)',
  },
  'targets': [
    {
      'target_name': 'streambed',
      'sources': ['<!@(node scripts/native-inputs.js sources)'],
      'include_dirs': [
        'native',
        '<(vendor)/include',
        '<!(node -p "require(\'node-addon-api\').include_dir")',
      ],
      'defines': [
        'NAPI_VERSION=8',
        'NAPI_CPP_EXCEPTIONS',
        'NODE_ADDON_API_CPP_EXCEPTIONS_ALL',
        'NODE_ADDON_API_DISABLE_DEPRECATED',
        'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS',
        'NDEBUG',
      ],
      'libraries': [
        '<(vendor)/lib/librocksdb.a',
        '<(vendor)/lib/libsnappy.a',
        '<(vendor)/lib/liblz4.a',
        '<(vendor)/lib/libzstd.a',
      ],
      'cflags!': ['-O3'],
      'cflags': ['-O2', '-fvisibility=hidden'],
      'cflags_cc!': ['-fno-exceptions', '-fno-rtti'],
      'cflags_cc': ['-std=c++17', '-fvisibility-inlines-hidden'],
      # nodelete: RocksDB's threads outlive a worker thread that was the only one to load the addon.
      'ldflags': ['-Wl,--exclude-libs,ALL', '-Wl,--gc-sections', '-Wl,-z,nodelete'],
      'xcode_settings': {
        'CLANG_CXX_LANGUAGE_STANDARD': 'c++17',
        'GCC_ENABLE_CPP_EXCEPTIONS': 'YES',
        'GCC_ENABLE_CPP_RTTI': 'YES',
        'GCC_SYMBOLS_PRIVATE_EXTERN': 'YES',
      },
    },
  ],
}
