dueling: false
