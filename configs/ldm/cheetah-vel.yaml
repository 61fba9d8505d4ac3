data: {task_list: ldm}
