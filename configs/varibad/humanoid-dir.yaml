extends: ant-dir
