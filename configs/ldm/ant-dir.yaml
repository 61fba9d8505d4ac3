model: {learner: {discount: 0.98}}
data: {task_list: ldm}
