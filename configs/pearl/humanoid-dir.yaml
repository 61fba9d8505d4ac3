extends: ant-dir
data: {buffer_rows: 3000}
