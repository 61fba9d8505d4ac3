extends: cheetah-vel
data: {buffer_rows: 3000}
